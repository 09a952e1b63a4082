"""The restrictions that every sandbox takes on, in this order, before it reads its first request."""

import ctypes
import errno
import fcntl
import os
import resource
from collections.abc import Callable
from pathlib import Path

import pyseccomp as seccomp

CAPABILITY_VERSION_3 = 0x20080522
PR_SET_DUMPABLE = 4

# What computing on open streams and importing modules need. So there is no call that makes a socket, process,
# thread, pipe, memfd, lock or System V object, none that signals or traces, and none that changes a file.
# Nor is there sched_yield, with which a program could pass off its own idleness as a busy host.
SYSTEM_CALLS = """
    read readv pread64 write writev lseek close dup dup2 dup3
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat getdents64 getcwd
    brk mmap mremap munmap mprotect madvise futex
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit exit_group
    clock_gettime clock_getres gettimeofday time times getrusage nanosleep clock_nanosleep
    getpid gettid getuid geteuid getgid getegid getrandom getcpu sched_getaffinity sysinfo uname
"""


def hide_from_other_processes() -> None:
    """Keep processes of the same user from opening the memory and streams of this one, and of its forks, in /proc."""
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0)


def confine(restrict_files: Callable[[], None], memory_bytes: int) -> None:
    """Restrict this process for good. It may map `memory_bytes` more than it has now."""
    _require_one_thread()
    _limit_resources(memory_bytes)
    restrict_files()
    _drop_capabilities()
    _restrict_system_calls()


def _require_one_thread() -> None:
    """A thread that is already running would stay free."""
    if len(os.listdir("/proc/self/task")) != 1:
        raise RuntimeError("a second thread is running")


def _limit_resources(memory_bytes: int) -> None:
    # A CUDA build of torch maps gigabytes that it never touches, so the allowance starts from there.
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    for kind, limit in (
        (resource.RLIMIT_AS, mapped + memory_bytes),
        (resource.RLIMIT_NOFILE, 64),
        (resource.RLIMIT_FSIZE, 0),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(kind, (limit, limit))


def _drop_capabilities() -> None:
    """The grader may be running as root."""
    header, empty_sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, empty_sets):
        raise OSError(ctypes.get_errno(), "capset failed")


def _restrict_system_calls() -> None:
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))  # loading it also sets no_new_privs
    for name in SYSTEM_CALLS.split():
        rules.add_rule(seccomp.ALLOW, name)
    # Files open for reading only. Before Linux 6.2, Landlock would let O_TRUNC through.
    changing = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
    rules.add_rule(seccomp.ALLOW, "openat", seccomp.Arg(2, seccomp.MASKED_EQ, changing, 0))
    # Not F_SETOWN, which would send signals, nor the locks, which another job could see.
    for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_DUPFD_CLOEXEC):
        rules.add_rule(seccomp.ALLOW, "fcntl", seccomp.Arg(1, seccomp.EQ, command))
    # Its own limits, to read only.
    rules.add_rule(seccomp.ALLOW, "prlimit64", seccomp.Arg(0, seccomp.EQ, 0), seccomp.Arg(2, seccomp.EQ, 0))
    # Python carries on without ioctl only after this error.
    rules.add_rule(seccomp.ERRNO(errno.ENOTTY), "ioctl")
    rules.load()
