"""`python -m eefstream`."""

from eefstream.cli.main import command

if __name__ == "__main__":
    command()
