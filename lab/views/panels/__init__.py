"""The notebooks' panels: controls, buttons, and an exhibit that follows the work."""
