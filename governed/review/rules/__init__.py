"""What one stack of layers lets through that another doesn't, for each kind of rule."""
