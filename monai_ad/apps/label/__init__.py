"""A MONAI Label app for both bundles. Only this package imports MONAI Label, which ``make label`` installs."""
