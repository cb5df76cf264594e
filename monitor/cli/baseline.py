def baseline() -> None:
    raise NotImplementedError
