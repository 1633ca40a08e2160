//! Files from a debuginfod server, which runs here on loopback.

use std::fs::File;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use pmu_tests::{Ran, Run, require_root};
use tiny_http::{Response, Server};

use super::lab::{FAULTS, Lab, assert_faults_in, samples_in};

const ID: &str = "abcdef0123456789";

/// Runs `script` while the files `debuginfo` and `executable` are served. Gives what was asked for.
fn script_with_server(lab: &Lab) -> (Ran, Vec<String>) {
    let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
    let (listener, folder) = (Arc::clone(&server), lab.path(""));
    let serving: JoinHandle<Vec<String>> = thread::spawn(move || {
        let answer = |request: tiny_http::Request| {
            let ours = request
                .url()
                .strip_prefix(&format!("/buildid/{ID}/"))
                .map(str::to_owned);
            match ours
                .as_ref()
                .and_then(|name| File::open(folder.join(name)).ok())
            {
                Some(file) => request.respond(Response::from_file(file)).unwrap(),
                None => request.respond(Response::empty(404)).unwrap(),
            }
            ours
        };
        listener.incoming_requests().filter_map(answer).collect()
    });
    let mut script = lab.pmu("script --json");
    let lines = script
        .env(
            "DEBUGINFOD_URLS",
            format!(" http://{}/ ", server.server_addr()),
        )
        .succeeds();
    server.unblock();
    (lines, serving.join().unwrap())
}

fn recorded_and_gone() -> Lab {
    let lab = Lab::without_cache();
    lab.build_app("first", &format!("-Wl,--build-id=0x{ID}"));
    lab.sh("objcopy --only-keep-debug app debuginfo; strip app");
    lab.pmu(FAULTS).words("-- ./app").succeeds();
    lab.sh("mv app executable");
    lab.with_cache()
}

/// A missing binary and its debug file are downloaded, and only once.
#[test]
fn files_are_downloaded_once() {
    require_root!();
    let lab = recorded_and_gone();
    for wanted in [&["executable", "debuginfo"][..], &[]] {
        let (lines, asked) = script_with_server(&lab);
        assert_faults_in(&lines, "first");
        assert_eq!(asked, wanted);
    }
}

/// A file of another build is not used.
#[test]
fn a_wrong_download_is_refused() {
    require_root!();
    let lab = recorded_and_gone();
    lab.build_app("second", "");
    lab.sh("mv app debuginfo");
    let (lines, _) = script_with_server(&lab);
    assert!(samples_in(&lines, "second").is_empty());
    assert!(
        lines.stderr.contains("does not have the build id"),
        "{}",
        lines.stderr
    );
}
