"""What a graph's JSON form means, for integer programs on one axis, in plain Python.

This is the judge of the random programs, so it shares no code with vyrelab. Nodes run one at a time. Each invocation
is a generator that pauses at barriers: nothing is split into dispatches, and no variable is saved or restored.
"""

import operator


def wrapped(dtype, number):
    """A value is a pair of a type and a Python int."""
    if dtype == "bool":
        return dtype, int(number != 0)
    lowest = {"u32": 0, "i32": -(2**31)}[dtype]
    return dtype, (number - lowest) % 2**32 + lowest


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


COMPARISONS = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")}
# By zero, `div` and `rem` give WGSL's answers, and `floor_div` and `mod` NumPy's.
ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: truncated(a, b) if b else a,
    "rem": lambda a, b: a - b * truncated(a, b) if b else 0,
    "floor_div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "shl": lambda a, b: a << b % 32,
    "shr": lambda a, b: a >> b % 32,
}


class Invocation:
    """A scope maps each name to a list of one value, so that an inner block's copy assigns to the outer variable."""

    def __init__(self, ids, memory, dtypes):
        self.ids, self.memory, self.dtypes = ids, memory, dtypes

    def load(self, buffer, index):
        words = self.memory[buffer]
        return self.dtypes[buffer], words[index] if index < len(words) else 0

    def store(self, buffer, index, number):
        if index < len(self.memory[buffer]):
            self.memory[buffer][index] = wrapped(self.dtypes[buffer], number)[1]

    def numbers(self, node, scope, *fields):
        return [self.value(node[field], scope)[1] for field in fields]

    def value(self, node, scope):
        match node["kind"]:
            case "var":
                return scope[node["name"]][0]
            case "lit":
                return node["dtype"], int(node["value"])
            case "binop":
                (dtype, a), (_, b) = self.value(node["left"], scope), self.value(node["right"], scope)
                if node["op"] in COMPARISONS:
                    return "bool", int(COMPARISONS[node["op"]](a, b))
                return wrapped(dtype, ARITHMETIC[node["op"]](a, b))
            case "load":
                return self.load(node["buffer"], *self.numbers(node, scope, "index"))
            case "cast":
                return wrapped(node["dtype"], *self.numbers(node, scope, "value"))
            case "select":
                (_, cond), yes, no = (self.value(node[field], scope) for field in ("cond", "true_val", "false_val"))
                return yes if cond else no
            case "atomic":
                index, number = self.numbers(node, scope, "index", "value")
                old = self.load(node["buffer"], index)
                self.store(node["buffer"], index, ARITHMETIC[node["op"]](old[1], number))
                return old
            case "invocation_id" | "local_id" if node["axis"] == 0:
                return "u32", self.ids[node["kind"]]
        raise NotImplementedError(node)

    def run(self, body, outer):
        """Yields the ordering of each barrier, and "return", after which it must not be resumed."""
        scope = dict(outer)
        for node in body:
            match node["kind"]:
                case "let":
                    scope[node["name"]] = [self.value(node["value"], scope)]
                case "assign":
                    scope[node["name"]][0] = self.value(node["value"], scope)
                case "store":
                    self.store(node["buffer"], *self.numbers(node, scope, "index", "value"))
                case "if":
                    _, cond = self.value(node["cond"], scope)
                    yield from self.run(node["then" if cond else "otherwise"], scope)
                case "loop":
                    for step in range(*self.numbers(node, scope, "start", "stop")):
                        yield from self.run(node["body"], scope | {node["var"]: [("u32", step)]})
                case "block" | "region":
                    yield from self.run(node["body"], scope)
                case "barrier":
                    yield node["ordering"]
                case "return":
                    yield "return"
                case _:
                    raise NotImplementedError(node)


def until_grid_barrier(workgroup):
    """Run a workgroup's invocations through their own barriers, and give those that have not ended."""
    while True:
        stops = {invocation: next(invocation, "return") for invocation in workgroup}
        workgroup = [invocation for invocation, stop in stops.items() if stop != "return"]
        orderings = {stops[invocation] for invocation in workgroup}
        assert len(orderings) <= 1, "invocations wait at different barriers"
        if orderings != {"workgroup"}:
            return workgroup


def run_node(node, values):
    program = node["program"]
    (size, *other_sizes), (count, *other_counts) = program["workgroup_size"], node["grid"]
    assert other_sizes == other_counts == [1, 1]
    dtypes = {buffer["name"]: buffer["dtype"] for buffer in program["buffers"]}

    def zeros(buffers):
        return {buffer["name"]: [0] * buffer["count"] for buffer in buffers}

    storage = zeros(program["buffers"]) | {buffer: list(values[name]) for buffer, name in node["inputs"].items()}
    workgroups = []
    for group in range(count):
        memory = storage | zeros(buffer for buffer in program["buffers"] if buffer["access"] == "workgroup")
        ids = ({"invocation_id": group * size + local, "local_id": local} for local in range(size))
        workgroups.append([Invocation(each, memory, dtypes).run(program["body"], {}) for each in ids])
    while any(workgroups):
        workgroups = [until_grid_barrier(workgroup) for workgroup in workgroups]
    return {name: storage[buffer] for buffer, name in node["outputs"].items()}


def run_graph(graph, inputs):
    """The outputs by name. They and `inputs` are lists of ints."""
    values = dict(inputs)
    for node in graph["nodes"]:
        values |= run_node(node, values)
    return {value["name"]: values[value["name"]] for value in graph["values"] if value["lifetime"] == "output"}
