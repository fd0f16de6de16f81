"""The few public classes, which tie the layers together."""
