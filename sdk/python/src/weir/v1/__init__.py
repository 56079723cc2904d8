"""Generated from proto/weir/v1 by `make generate-python`."""
