"""From a file or a live object to its trained layers, and running those. It asks each framework in turn."""
