"""Reports of HPC libraries and applications."""

from functools import partial
from pathlib import Path

from calltree_parsers.core.format import built_in, declared

_TITLES = {
    "amgcl": "AMGCL profiler",
    "amrex": "AMReX TinyProfiler",
    "caliper": "Caliper reports and json-split",
    "cime": "CESM and E3SM timing summary",
    "cp2k": "CP2K timing table",
    "dealii": "deal.II TimerOutput, as in ASPECT",
    "dolfinx": "DOLFINx and DOLFIN list_timings",
    "gptl": "GPTL timers by thread, and its summary over ranks",
    "gromacs": "GROMACS cycle and time accounting",
    "kokkos_kernel_timer": "Kokkos Tools kernel timer, text or JSON",
    "kokkos_stack": "Kokkos Tools space-time-stack, text or JSON",
    "lammps": "LAMMPS or SPARTA timing breakdown",
    "minibude": "miniBUDE results, text or CSV",
    "omega_h": "Omega_h --osh-time",
    "openfoam": "OpenFOAM profiling file",
    "petsc": "PETSc -log_view as text, XML or CSV",
    "quantum_espresso": "Quantum ESPRESSO clock report",
    "teuchos": "Trilinos Teuchos StackedTimer and TimeMonitor",
    "timeroutputs": "TimerOutputs.jl",
}
_row = partial(built_in, __name__, _TITLES)
_declared = partial(declared, Path(__file__).parent, _TITLES)
LAMMPS_MOSTLY_UNREAD = (
    "runs without a breakdown, as with `post no`, took most of this log's time and are in no dump; "
    "pick one run as FILE:1, or run with `post yes`"
)
LAMMPS_RUN_START = "Per MPI rank memory allocation"
PETSC_EVENT = r"\d\.\d +\d\.\d{4}e[-+]\d\d *\d+\.\d +\d\.\d\de[-+]\d\d"
"""The ratio of the count, the time with its ratio, and the flop."""

FORMATS = (
    _row("log", "omega_h", "omega_h", r"TOP-DOWN(?: \(function_name .*\))?:"),
    _row("log", "amgcl", "amgcl", r"\[.*: *-?\d+\.\d+ .*\] *\( *\S+%\)"),
    _row("log", "kokkos_stack", "kokkos_stack", "BEGIN KOKKOS PROFILING REPORT", "TOP-DOWN TIME TREE:"),
    _row(
        "log",
        "kokkos_kernel_timer",
        "kokkos_kernel_timer",
        r"%Total Time in Kernels|(?:Regions|Kernels): *$",
        r"\((?:Par(?:For|Red|Scan)|REGION|Region)\) *\S? *\d+\.\d{5}",
        r"\.\d{5}[\s,;|]+\d+[\s,;|]+\d+\.\d{5,6}[\s,;|]+\d+\.\d{3,6}[\s,;|]+\d+\.\d{3,6} *$",
    ),
    _row(
        "log",
        "teuchos",
        "teuchos",
        r"StackedTimer::report\(\) -",
        r": +\d[\d.e+-]*(?: +- +\S+%)? +\[\d+\]",
        r"\d%? +\[\d+\] .*: *$",
        "TimeMonitor [rR]esults|Timer Name +(?:Local|Global|Min)",
    ),
    _row("log", "caliper", "caliper", r"Path .*(?:Time \([EI]\)|time/rank|clusive time|Host Time)"),
    _row(
        "log",
        "amrex",
        "amrex",
        "TinyProfiler total time",
        r"Name +NCalls +(?:Excl|Incl)\. Min",
        r"(?:MPI|OMP) initialized with \d+ (?:MPI processes|OMP threads)",
    ),
    _row(
        "log",
        "petsc",
        "petsc",
        "WIDEN YOUR WINDOW TO|PETSc Performance Summary:|Summary of Stages:",
        r"Event +Count +Time \(sec\)|--- Event Stage \d+:",
    ),
    _row("log", "gptl", "gptl", r"Stats for thread \d+:", "Called +Recurse "),
    _declared(
        "gptl",
        "ncalls +nranks +mean_time|processes +threads +count +walltotal",
        r"Total ranks in communicator=|GLOBAL STATISTICS \(",
    ),
    _declared(
        "lammps",
        r"Loop time of \S+ on \d+ procs",
        r"% CPU use with \d+ MPI|MPI task timing breakdown|Section *\| *min time *\|",
        LAMMPS_RUN_START,
        reader=f"{__name__}.lammps",
    ),
    _declared("cime", "- (?:CCSM )?TIMING PROFILE -|Overall Metrics:"),
    _declared(
        "cp2k",
        "SUBROUTINE +CALLS +ASD +SELF TIME",
        r"GLOBAL\| (?:Total number of message passing|Number of threads for)|CP2K\| version string",
    ),
    _declared(
        "dealii",
        r"\| Total (?:wallclock|CPU|CPU/wall) time elapsed|\| Section +\| no\. calls \|",
        r"\. running with \d+ MPI process",
    ),
    _declared("dolfinx", r"Summary of timings(?: \(s\))? *\|"),
    _row("log", "gromacs", "gromacs", "R E A L +C Y C L E +A N D", "(?:Computing|Activity): +(?:Num +Num|Nodes) "),
    _row("log", "openfoam", "openfoam", r"object +profiling *;|\btrigger0(?: *\{)? *$"),
    _row("log", "petsc", "petsc_xml", "<petscroot>|<timertree[ >]"),
    _row("log", "petsc", "petsc_csv", r"Stage Name\W{1,3}Event Name\W{1,3}Rank\W{1,3}Count", keeps_tabs=True),
    _row(
        "log",
        "quantum_espresso",
        "quantum_espresso",
        r": +[\d*][\d.*dhm ]*[sm] CPU(?: time| +[\d*][\d.*dhm ]*[sm] WALL)",
        r"Program \S+ +v\.\S+.* starts|Parallel version \(MPI|Serial (?:multi-threaded )?version",
        r"Number of (?:MPI processes|processors in use): +\d|Threads/MPI process:",
    ),
    _row("log", "timeroutputs", "timeroutputs", r"Section +(?:(?:ncalls|%tot|%par|avg|alloc|GC|min|max|std) +)*time\b"),
    _row("log", "minibude", "minibude", r"- outcome: +\{ *valid:|- (?:Total|Kernel) time: .* ms"),
    _row(
        "log",
        "minibude",
        "minibude",
        r"(?i:ppwi\W{1,4}wgsize\W{1,4}sum_ms)|\d,\d+(?:,\d+\.\d{3}){8}(?:,~|,\d+\.\d{6}){2}",
        keeps_tabs=True,
    ),
    _row("json", "kokkos_stack", "kokkos_json", '"space-time-stack-data"'),
    _row("json", "kokkos_kernel_timer", "kokkos_json", '"total-app-time"'),
    _row("json", "caliper", "caliper_json", '"column_metadata"', r'"data" *: *\[\s*(?:\[|$)'),
    _row("fallback", "petsc", "petsc_rows", PETSC_EVENT),
)
