"""Each scenario is a generator that takes a `BenchmarkContext`, and yields `ProgramResult`s and `ScalarResult`s."""
