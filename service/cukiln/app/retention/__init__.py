"""What is kept and for how long: pins, collection, the store check, and a farm's packages."""
