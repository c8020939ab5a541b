"""The steps of `report`, from a stream of findings to the rows of a defect list."""
