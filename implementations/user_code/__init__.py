"""A user's function, class or instance as an implementation."""
