"""Order tracking: the amplitudes at multiples of a shaft's speed."""
