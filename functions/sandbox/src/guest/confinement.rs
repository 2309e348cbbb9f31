//! What the guest gives up as it starts. Commands inherit it.

use rustix::process::{
    DumpableBehavior, Resource, Rlimit, getpid, getrlimit, set_child_subreaper, set_dumpable_behavior, setrlimit,
};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::MAX_PROCESSES;

const REFUSED_CALLS: [libc::c_long; 12] = [
    // These hold memory that no process is charged for.
    libc::SYS_memfd_create,
    libc::SYS_memfd_secret,
    libc::SYS_shmget,
    libc::SYS_msgget,
    libc::SYS_semget,
    // No namespace hides the keyrings of the server's user.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // No build needs these, and they open up much of the kernel.
    libc::SYS_io_uring_setup,
    libc::SYS_bpf,
    libc::SYS_userfaultfd,
    libc::SYS_perf_event_open,
];

pub fn apply() -> anyhow::Result<()> {
    // If the machine runs short, the kernel ends a sandbox before the server. Not every kernel has the file.
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    // Commands have the guest's user, and could otherwise trace it or open its sockets.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    set_child_subreaper(Some(getpid()))?;
    for (resource, most) in [(Resource::Core, 0), (Resource::Nproc, 4 * MAX_PROCESSES)] {
        let most = getrlimit(resource).maximum.unwrap_or(most).min(most);
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    // Programs do without a call that the kernel seems not to have.
    let (rules, absent) = (REFUSED_CALLS.map(|call| (call, Vec::new())), SeccompAction::Errno(libc::ENOSYS as u32));
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, absent, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
