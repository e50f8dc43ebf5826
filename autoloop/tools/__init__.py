"""For someone who is migrating code: does it convert, is it right, and why is this loop slow?"""

from autoloop.tools.explaining import Explanation, explain
from autoloop.tools.verifying import Report, verify

__all__ = ["Explanation", "Report", "explain", "verify"]
