"""From a function to its syntax tree and back, under the user's filename and line numbers."""

from autoloop.source.carrying import sources_for
from autoloop.source.finding import Definition, find_definition, receive
from autoloop.source.limits import MAX_NESTING, MAX_TREE_DEPTH, PROGRAM_FRAMES, room_for_frames, room_to_convert
from autoloop.source.loading import compile_tree, generator_origin, is_block, is_converted
from autoloop.source.ownership import JAX_PACKAGES, is_user_code, package_of

__all__ = [
    "JAX_PACKAGES",
    "MAX_NESTING",
    "MAX_TREE_DEPTH",
    "PROGRAM_FRAMES",
    "Definition",
    "compile_tree",
    "find_definition",
    "generator_origin",
    "is_block",
    "is_converted",
    "is_user_code",
    "package_of",
    "receive",
    "room_for_frames",
    "room_to_convert",
    "sources_for",
]
