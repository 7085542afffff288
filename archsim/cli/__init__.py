"""The archsim command, and the options that config scripts share."""
