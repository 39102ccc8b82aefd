"""AMD and Intel GPUs on Linux, through sysfs, hwmon and DRM fdinfo. None of it needs root."""
