"""The files of a report: the spreadsheet, the map layer and the page."""
