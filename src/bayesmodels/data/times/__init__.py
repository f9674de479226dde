"""Reading time series: their dates, their step and their gaps."""
