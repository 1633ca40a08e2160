//! libpfm4, loaded at run time where it is installed.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;
use std::sync::{LazyLock, Mutex, PoisonError};

use libloading::Library;
use perf_event_open_sys::bindings::perf_event_attr;

/// Why libpfm4 gave no encoding.
#[derive(Debug)]
pub enum Failure {
    NotInstalled,
    /// In the library's words.
    Rejected(String),
}

/// `pfm_perf_encode_arg_t`.
#[repr(C)]
struct Argument {
    attr: *mut perf_event_attr,
    full_name: *mut *mut c_char,
    size: usize,
    index: c_int,
    cpu: c_int,
    flags: c_int,
    padding: c_int,
}

type Initialize = unsafe extern "C" fn() -> c_int;
type Encode = unsafe extern "C" fn(*const c_char, c_int, c_int, *mut Argument) -> c_int;
type Describe = unsafe extern "C" fn(c_int) -> *const c_char;

/// `PFM_PLM0 | PFM_PLM3`: count in the kernel and in user code, unless the name says otherwise.
const BOTH_LEVELS: c_int = 0x1 | 0x8;
/// `PFM_OS_PERF_EVENT_EXT`, which also takes attributes such as `:period=` and `:precise=`.
const PERF_EVENT_EXTENDED: c_int = 2;

/// The library keeps global state, so calls take turns.
static LIBRARY: LazyLock<Mutex<Option<Library>>> = LazyLock::new(|| {
    // SAFETY: libpfm4 runs nothing at loading that depends on this process's state.
    Mutex::new(unsafe { Library::new("libpfm.so.4") }.ok())
});

/// The attr that libpfm4 makes of one of its event names.
pub fn encode(name: &str) -> Result<perf_event_attr, Failure> {
    let name = CString::new(name).map_err(|error| Failure::Rejected(error.to_string()))?;
    let library = LIBRARY.lock().unwrap_or_else(PoisonError::into_inner);
    let library = library.as_ref().ok_or(Failure::NotInstalled)?;
    let mut attr = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        ..Default::default()
    };
    let mut argument = Argument {
        attr: &raw mut attr,
        full_name: ptr::null_mut(),
        size: size_of::<Argument>(),
        index: 0,
        cpu: 0,
        flags: 0,
        padding: 0,
    };
    // SAFETY: the three types are those that `pfmlib.h` declares for these functions, and a
    // repeated `pfm_initialize` does nothing. `name`, `argument` and `attr` outlive the call,
    // which writes no more of either struct than its `size` says. `pfm_strerror` returns a static
    // string for every code.
    unsafe {
        let missing = |_| Failure::NotInstalled;
        let initialize = library
            .get::<Initialize>("pfm_initialize")
            .map_err(missing)?;
        let encode = library
            .get::<Encode>("pfm_get_os_event_encoding")
            .map_err(missing)?;
        let describe = library.get::<Describe>("pfm_strerror").map_err(missing)?;
        let status = match initialize() {
            0 => encode(
                name.as_ptr(),
                BOTH_LEVELS,
                PERF_EVENT_EXTENDED,
                &raw mut argument,
            ),
            failed => failed,
        };
        match status {
            0 => Ok(attr),
            code => Err(Failure::Rejected(
                CStr::from_ptr(describe(code))
                    .to_string_lossy()
                    .into_owned(),
            )),
        }
    }
}
