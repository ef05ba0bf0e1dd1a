"""A job's typical step, from a table of what each rank did and when."""
