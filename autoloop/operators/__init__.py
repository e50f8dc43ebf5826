"""All that generated code calls. Each operator is plain Python until a backend or an overload takes it over.

Overload one by the type of its first argument, as with `functools.singledispatch`:

    operators.set_item.register(Tape)(lambda tape, index, value: ...)
"""

from operator import iadd, iand, ifloordiv, ilshift, imatmul, imod, imul, ior, ipow, irshift, isub, itruediv, ixor

from autoloop.operators.access import _borrow as _borrow
from autoloop.operators.access import _give_back as _give_back
from autoloop.operators.access import del_attr, del_item, get_attr, get_item, s_, set_attr, set_item
from autoloop.operators.calls import arithmetic, call, decorating
from autoloop.operators.comparisons import contains, eq, is_, is_not, ne
from autoloop.operators.comprehensions import _of_new_rows as _of_new_rows
from autoloop.operators.comprehensions import generator, iterate, new_dict, new_list, new_set
from autoloop.operators.control_flow import NO_VALUE, and_, for_stmt, if_exp, if_stmt, not_, or_, while_stmt
from autoloop.operators.conversion import converted as converted
from autoloop.operators.conversion import pushing as pushing
from autoloop.operators.exceptions import _try_stmt as _try_stmt
from autoloop.operators.exceptions import _with_stmt as _with_stmt
from autoloop.operators.exceptions import assert_stmt, catching, cleaning_up, context
from autoloop.operators.overloading import backend as backend
from autoloop.operators.overloading import overloadable as overloadable
from autoloop.operators.patterns import captured, match_class, match_mapping, match_sequence
from autoloop.operators.text import fstring, mod
from autoloop.operators.variables import bound, imported, unpack
from autoloop.source import is_block as is_block
from autoloop.source import is_converted as is_converted

__all__ = [
    "NO_VALUE",
    "and_",
    "arithmetic",
    "assert_stmt",
    "bound",
    "call",
    "captured",
    "catching",
    "cleaning_up",
    "contains",
    "context",
    "decorating",
    "del_attr",
    "del_item",
    "eq",
    "for_stmt",
    "fstring",
    "generator",
    "get_attr",
    "get_item",
    "iadd",
    "iand",
    "if_exp",
    "if_stmt",
    "ifloordiv",
    "ilshift",
    "imatmul",
    "imod",
    "imported",
    "imul",
    "ior",
    "ipow",
    "irshift",
    "is_",
    "is_not",
    "isub",
    "iterate",
    "itruediv",
    "ixor",
    "match_class",
    "match_mapping",
    "match_sequence",
    "mod",
    "ne",
    "new_dict",
    "new_list",
    "new_set",
    "not_",
    "or_",
    "s_",
    "set_attr",
    "set_item",
    "unpack",
    "while_stmt",
]
