"""What is built on measuring: requests, the check, the tuner, the workbench, models and replay."""
