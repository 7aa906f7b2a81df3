"""Users' own functions as profiles: candidates to be judged, and exact solutions to order."""
