from concurrent.futures import ThreadPoolExecutor
from types import CellType, CodeType

from autoloop.operators import converted, is_block, is_converted

SCALE = 2


def make(offset):
    def fn(x, y=1, *, z=10):
        return (x + y + z + offset) * SCALE

    return fn


def test_functions_share_code_but_not_cells():
    first, second = converted(make(0)), converted(make(100))
    assert first.__code__ is second.__code__
    assert (first(1), second(1)) == (24, 224)
    assert first.__globals__ is globals()


def test_other_globals_and_cells_can_be_given():
    class Overlay(dict):
        def __missing__(self, name):
            return -globals()[name]

    assert converted(make(0), globals=Overlay(), closure=(CellType(8),))(1) == -40


def test_nested_functions_are_converted_and_only_generated_ones_are_blocks():
    def fn(c):
        if c:
            return lambda *, k: k and c

    def walk(code):
        yield code
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from walk(constant)

    codes = list(walk(converted(fn).__code__))
    assert all(map(is_converted, codes)) and not is_converted(fn.__code__)
    assert [code.co_name for code in codes if not is_block(code)] == ["fn", "<lambda>"]
    inner = converted(fn)(5)
    assert converted(inner) is inner and inner(k=1) == 5


def test_a_method_of_a_class_made_by_converted_code_converts():
    def fn(c):
        if c:

            class Local(dict):
                def get(self, key):
                    return super().get(key) if key else c

            return Local

    cls = converted(fn)(7)
    assert not is_converted(cls.get.__code__)
    assert [converted(cls.get)(cls(k=1), key) for key in ("k", "")] == [1, 7]


def test_threads_agree_on_one_conversion():
    def fn(x):
        return x and 1

    with ThreadPoolExecutor(4) as pool:
        assert len({id(each.__code__) for each in pool.map(converted, [fn] * 8)}) == 1
