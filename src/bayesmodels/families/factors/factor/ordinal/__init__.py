"""Factor analysis of ratings and yes-or-no answers, each cut from a normal variable.

The normal variables follow the model of `factor`, with its parameters and its prior. An answer says
only which interval its variable lies in, so the rows are interval-censored normal rows.
"""
