"""What only native code needs of the IR: checks as exits, indices proven in range, and loops that threads may share."""
