"""From labelled images to a private generator of more."""
