"""`replay --fail-on`: compares candidates with a reference, and gives a verdict on the incidents."""
