//! Offcore response events, and the other uses of `config1`.

use pmu_tests::Sysfs;

use super::{Setup, with_small_table};

/// Each of the ways to write an offcore event gives the same bits.
#[test]
fn every_spelling_agrees() {
    let setup = with_small_table();
    for events in [
        "ocr.read.far",
        "cpu/OCR.READ.FAR/",
        "offcore/request=READ,response=far/u",
        "cpu/offcore,request=READ,response=FAR/",
        "OFFCORE_RESPONSE:request=READ:response=FAR:u",
        "cpu/event=0x2a,umask=1,offcore_rsp=0x400001/",
    ] {
        setup.encodes(events, &[("cpu", 0x12a, 0x40_0001)]);
    }
    setup.encodes(
        "offcore/request=READ+WRITE,response=NEAR/",
        &[("cpu", 0x12a, 0x1_0003)],
    );
    setup.refuses("ocr.read.away", "use one of FAR, NEAR");
    setup.refuses("offcore/request=READ/", "needs a request and a response");
}

/// A matrix file adds names, whether it counts response bits from bit 16 or from bit 0.
#[test]
fn a_matrix_file_names_more_bits() {
    let setup = with_small_table();
    let mapfile = format!(
        "{}\nGenuineIntel-6-8F,V1,/X/matrix.json,offcore",
        super::SMALL_MAPFILE
    );
    setup.sysfs.write("tables/mapfile.csv", mapfile);
    for response in ["0x000008 ", "0x80000"] {
        let matrix = serde_json::json!({"Events": [
            {"MATRIX_REQUEST": "CODE", "MATRIX_RESPONSE": "Null", "MATRIX_VALUE": "0x0004"},
            {"MATRIX_REQUEST": "NULL", "MATRIX_RESPONSE": "HIT.ANY", "MATRIX_VALUE": response}]});
        setup.sysfs.write("tables/X/matrix.json", matrix);
        setup.encodes("OCR.CODE.HIT.ANY", &[("cpu", 0x12a, 0x8_0004)]);
    }
}

/// A `config1` that the kernel would ignore or reject is refused, with the right code or mask.
#[test]
fn config1_is_checked_against_the_core() {
    let golden_cove = Setup::bare(Sysfs::sapphire_rapids(4));
    let right_code = "offcore_rsp goes with event=0x2a,umask=0x01";
    golden_cove.refuses("cpu/event=0xb7,umask=1,offcore_rsp=0x10001/", right_code);
    golden_cove.refuses("cpu/offcore_rsp=0x10001/", right_code);
    golden_cove.refuses("LLC-loads/config1=1/", "would ignore config1");
    golden_cove.refuses(
        "cpu/event=0x2a,umask=1,offcore_rsp=0x4000000001/",
        "valid mask 0x3fffffffff",
    );
    golden_cove.warns("cpu/event=0x2a,umask=1/", "counts nothing");
    Setup::bare(Sysfs::skylake_sp(4))
        .refuses("cpu/config=0x1bb,config1=0x11001/", "the bits 0x1000");
    Setup::bare(Sysfs::zen3(4)).refuses("cpu/event=0xb7,config1=1/", "Zen 3 has no register");
    let arm = Setup::bare(Sysfs::neoverse_n1(4));
    arm.encodes(
        "armv8_pmuv3_0/cpu_cycles,long/",
        &[("armv8_pmuv3_0", 0x11, 1)],
    );
}

/// On a processor that we have no facts for, the value is passed on with a warning.
#[test]
fn an_unknown_processor_gets_a_warning() {
    let setup = Setup::bare(Sysfs::sapphire_rapids(4));
    setup.sysfs.write("cpuid", "GenuineIntel-6-FE-0");
    let event = "cpu/event=0x77,offcore_rsp=0x10001/";
    setup.encodes(event, &[("cpu", 0x77, 0x10001)]);
    setup.warns(event, "passed on unchecked");
}

/// On Knights Landing some bits exist only in the second register: a name moves there.
#[test]
fn a_name_takes_the_register_that_fits() {
    let setup = with_small_table();
    setup.sysfs.write("cpuid", "GenuineIntel-6-57");
    setup.sysfs.write(
        "tables/mapfile.csv",
        "GenuineIntel-6-57,V1,/X/core.json,core",
    );
    let table = super::SMALL_TABLE
        .replace("0x2A,0x2B", "0xB7")
        .replace("0x10001", "0x10800");
    setup.sysfs.write("tables/X/core.json", table);
    setup.encodes("ocr.read.near", &[("cpu", 0x2b7, 0x10800)]);
    setup.refuses(
        "cpu/config=0x1b7,config1=0x10800/",
        "with event=0xb7,umask=0x02",
    );
}

/// A kernel that is older than its processor has no offcore registers, and no rules for counters.
#[test]
fn a_driver_that_does_not_know_the_processor_is_named() {
    let setup = Setup::bare(Sysfs::sapphire_rapids(4));
    setup
        .sysfs
        .write_pmu("cpu/caps/pmu_name", "generic_arch_v5+");
    let why = "does not know this processor";
    setup.refuses("cpu/event=0x2a,umask=1,config1=0x10001/", why);
    setup.warns("cpu/event=0xd1,umask=0x20/", why);
    assert_eq!(setup.plan("cycles")["warnings"], serde_json::json!([]));
}

/// An uncore filter that the driver would drop is refused, with the terms that the event takes.
#[test]
fn uncore_filters_are_checked_against_the_event() {
    let skylake = Setup::bare(Sysfs::skylake_sp(4));
    skylake.encodes(
        "uncore_cha_0/event=0x35,umask=0x21,filter_opc0=0x202/",
        &[("uncore_cha_0", 0x2135, 0x202 << 41)],
    );
    skylake.refuses("uncore_cha/event=0x35,config1=0x40433/", "filter_opc0");
    skylake.refuses("uncore_cha/event=0x50,filter_opc0=1/", "would ignore");
    skylake.refuses("uncore_imc/event=4,config1=1/", "would ignore");
    let sapphire = Setup::bare(Sysfs::sapphire_rapids(4));
    sapphire.refuses("uncore_cha/event=0x35,filter_tid=3/", "add tid_en");
    sapphire.encodes(
        "uncore_cha_1/event=0x35,tid_en,filter_tid=3/",
        &[("uncore_cha_1", 0x1_0035, 3)],
    );
}

/// IBS has no way to leave out idle time or a guest, and BPF cannot do it in its place.
#[test]
fn ibs_refuses_what_it_cannot_exclude() {
    let zen = Setup::bare(Sysfs::zen4(4));
    for letter in ["I", "G", "H"] {
        zen.refuses(&format!("ibs_op//{letter}"), "IBS cannot tell");
    }
}
