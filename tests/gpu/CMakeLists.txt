# Programs for the tests that need a GPU.
