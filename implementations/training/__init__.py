"""A model in training: how a script is recorded, what is learnt of it, and what can then be asked of it.

What runs in a script's own process needs only Python 3.7, NumPy and the script's framework. pyproject.toml lists
those files. In a newer interpreter, a framework's own package adds the replay that explains a difference.
"""
