"""Reading users' data: every table, formula and series is checked and copied here."""
