"""Running on a device: the Session that owns it, and how contenders are checked and timed there."""
