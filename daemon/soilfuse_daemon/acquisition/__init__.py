"""Running the procedure: references, beams, replicates and checks, at a station or on the move."""
