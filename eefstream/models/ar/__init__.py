"""The AR engine and the selector: variances of every order, and the order to report."""
