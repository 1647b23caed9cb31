"""What instrumenting a whole package costs, beside cProfile and pyinstrument, and how true its picture is.

Needs `pip install jinja2 networkx sympy tornado pyinstrument`. Every measurement is a fresh process, the tools take
turns, and each one's fastest round counts. Times are the processor time of the phases, without imports.
"""

import argparse
import asyncio
import json
import platform
import subprocess
import sys
import time
from contextlib import nullcontext

TOOLS = ("none", "calltree", "cProfile", "pyinstrument")


def jinja2_phases():
    import jinja2

    source = """{% macro cell(value) %}<td class="{{ loop_class|default('plain') }}">{{ value|e }}</td>{% endmacro %}
    <table>{% for row in rows if row %}<tr>{% for value in row %}{{ cell(value) }}{% endfor %}</tr>{% endfor %}</table>
    {% if rows|length > 3 %}{{ title|upper|truncate(20) }}{% else %}{{ title|trim }}{% endif %}"""
    environment, templates = jinja2.Environment(autoescape=True), []
    rows = [[f"<{row} {column}>" for column in range(10)] for row in range(50)]
    return {
        "compile": lambda: templates.extend(environment.from_string(source) for _ in range(300)),
        "render": lambda: [template.render(rows=rows, title="a table") for template in templates],
    }


def networkx_phases():
    import networkx as nx

    graphs = []
    return {
        "build": lambda: graphs.extend(nx.barabasi_albert_graph(2000, 4, seed=seed) for seed in range(15)),
        "paths": lambda: [nx.single_source_dijkstra(graph, source) for graph in graphs for source in range(4)],
        "centrality": lambda: nx.betweenness_centrality(graphs[0], k=80, seed=1),
        "clustering": lambda: [nx.average_clustering(graph) for graph in graphs[:8]],
    }


def sympy_phases():
    import sympy

    x, y, z = sympy.symbols("x y z")
    integrands = [x**3 * sympy.sin(x) * sympy.exp(x), sympy.log(x) ** 2 / x**2, 1 / (x**3 + 1)]
    return {
        "expand": lambda: sympy.factor(sympy.expand((x + y + z + 1) ** 12)),
        "integrate": lambda: [sympy.integrate(each, x) for each in integrands],
        "series": lambda: sympy.series(sympy.exp(sympy.sin(x)) / sympy.cos(x), x, 0, 12),
        "simplify": lambda: [sympy.simplify(sympy.sin(n * x) ** 2 + sympy.cos(2 * n * x) / 2) for n in range(1, 12)],
    }


def tornado_phases():
    """Its coroutines wait, so they are never too short to time."""
    from tornado import httpclient, httpserver, netutil, web

    class Echo(web.RequestHandler):
        def post(self):
            self.write(self.request.body)

    async def exchange(requests, size):
        (socket,) = netutil.bind_sockets(0, "127.0.0.1")
        server = httpserver.HTTPServer(web.Application([("/", Echo)]))
        server.add_socket(socket)
        url, client = f"http://127.0.0.1:{socket.getsockname()[1]}/", httpclient.AsyncHTTPClient()
        await asyncio.gather(*(client.fetch(url, method="POST", body=bytes(size)) for _ in range(requests)))
        server.stop()
        await server.close_all_connections()

    return {"small": lambda: asyncio.run(exchange(600, 100)), "large": lambda: asyncio.run(exchange(200, 500_000))}


WORKLOADS = {"jinja2": jinja2_phases, "networkx": networkx_phases, "sympy": sympy_phases, "tornado": tornado_phases}


def started(tool, package):
    if tool == "cProfile":
        import cProfile

        return cProfile.Profile()
    if tool == "pyinstrument":
        import pyinstrument

        return pyinstrument.Profiler()
    if tool == "calltree":
        import calltree

        calltree.instrument(package)
    return nullcontext()


def measure(tool, package):
    """The processor time of each phase. On an idle machine it is what a region around the phase reports."""
    phases, seconds = WORKLOADS[package](), {}
    with started(tool, package):
        for name, phase in phases.items():
            start = time.process_time()
            phase()
            seconds[name] = time.process_time() - start
    return seconds


def fastest(package, rounds):
    best = {tool: {} for tool in TOOLS}
    for _ in range(rounds):
        for tool in TOOLS:
            output = subprocess.check_output([sys.executable, __file__, "--measure", tool, package])
            for phase, seconds in json.loads(output).items():
                best[tool][phase] = min(seconds, best[tool].get(phase, seconds))
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--measure", choices=TOOLS, help=argparse.SUPPRESS)
    parser.add_argument("packages", nargs="*", default=list(WORKLOADS))
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure, arguments.packages[0])))
        return
    print(f"Python {platform.python_version()}: the time added, and the worst error of a phase's share in points")
    for package in arguments.packages:
        best = fastest(package, arguments.rounds)
        totals = {tool: sum(phases.values()) for tool, phases in best.items()}
        added = {tool: totals[tool] / totals["none"] - 1 for tool in TOOLS}
        print(f"{package}: {totals['none']:.2f} s unrecorded")
        for tool in TOOLS[1:]:
            error = max(
                abs(best[tool][name] / totals[tool] - true / totals["none"]) for name, true in best["none"].items()
            )
            print(f"  {tool:14}{added[tool]:+6.0%}{100 * error:6.1f}")
        print(f"  calltree / cProfile: {added['calltree'] / added['cProfile']:.2f}")


if __name__ == "__main__":
    main()
