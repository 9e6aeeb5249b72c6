"""The statistics that several topics share."""
