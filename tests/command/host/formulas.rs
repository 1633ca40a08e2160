//! Intel's metric formulas, which are Python expressions, worked out by Python and by `stat -M`.

use pmu_tests::{Run, pmu, require_root, test_data, tool};

/// Puts a seeded number in place of each input, and prints each formula with its value.
const PYTHON: &str = r"
import json, random, re, sys
random.seed(1)
for metric in json.load(open(sys.argv[1]))['Metrics']:
    numbers = {of['Alias']: random.randrange(1, 10**6) for of in metric['Events'] + metric['Constants']}
    numbers['smt_on'] = random.randrange(2)
    formula = re.sub(r'\b[a-z_]+\b', lambda name: str(numbers.get(name[0], name[0])), metric['Formula'])
    try:
        value = float(eval(formula))
    except ZeroDivisionError:
        value = None
    print(json.dumps({'formula': formula, 'value': value}))
";

/// Each has Python's value, or none where Python divides by 0.
#[test]
fn intels_formulas_have_pythons_values() {
    require_root!();
    let file = "events/intel-perfmon/ADL/metrics/alderlake_metrics_goldencove_core.json";
    let Some(file) = test_data(file) else {
        return;
    };
    let mut python = tool("python3", "-c");
    let known = python.arg(PYTHON).arg(file).succeeds().json_lines();
    let mut stat = pmu("stat -j -e cs");
    for (number, case) in known.iter().enumerate() {
        stat.args([
            "-M",
            &format!("m{number}={}", case["formula"].as_str().unwrap()),
        ]);
    }
    let mut ours = stat.words("-- true").succeeds().stat_lines();
    ours.retain(|line| line["metric"].is_string());
    assert_eq!((known.len(), ours.len()), (231, 231));
    for (case, line) in known.iter().zip(ours) {
        let agree = match (case["value"].as_f64(), line["metric-value"].as_f64()) {
            (Some(known), Some(ours)) => (known - ours).abs() <= 1e-9 * known.abs(),
            (known, ours) => known == ours,
        };
        assert!(agree, "{case}\n{line}");
    }
}
