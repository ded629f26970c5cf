"""Tenure under agent frameworks. Each is a package of its own, with an extra; this one imports none of them."""
