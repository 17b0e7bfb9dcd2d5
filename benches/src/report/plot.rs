//! Latency by percentile, as SVG. Both axes are logarithmic, so each further nine gets the same room.

use hdrhistogram::Histogram;

const WIDTH: f64 = 960.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = 710.0;
const TOP: f64 = 50.0;
const BOTTOM: f64 = 430.0;
const PERCENTILES: [&str; 6] = ["0", "90%", "99%", "99.9%", "99.99%", "99.999%"];
const STEPS_PER_NINE: u32 = 40;
/// Distinguishable with any kind of colour blindness. Further curves repeat them, dashed.
const COLOURS: [&str; 6] = ["#0072b2", "#555555", "#d55e00", "#009e73", "#cc79a7", "#e69f00"];

/// Nines, and the logarithm of nanoseconds. It stops where the samples run out.
fn points(latencies: &Histogram<u64>) -> Vec<(f64, f64)> {
    let most = (latencies.len().max(10) as f64).log10().min(PERCENTILES.len() as f64 - 1.0);
    let steps = (0..).map(|step| f64::from(step) / f64::from(STEPS_PER_NINE));
    let latency = |nines: f64| latencies.value_at_quantile(1.0 - 10_f64.powf(-nines)).max(1) as f64;
    let steps = steps.take_while(|&nines| nines <= most && !latencies.is_empty());
    steps.map(|nines| (nines, latency(nines).log10())).collect()
}

/// Each curve comes with its label.
pub(super) fn draw(title: &str, curves: &[(String, Histogram<u64>)]) -> String {
    let points: Vec<_> = curves.iter().map(|(_, latencies)| points(latencies)).collect();
    let all = || points.iter().flatten();
    let nines = all().map(|point| point.0).fold(1.0, f64::max).floor();
    let shown = || all().filter(|point| point.0 <= nines).map(|point| point.1);
    let lowest = shown().reduce(f64::min).unwrap_or(3.0).floor();
    let highest = shown().fold(lowest + 1.0, f64::max).ceil();
    let x = |at: f64| LEFT + (RIGHT - LEFT) * at / nines;
    let y = |power: f64| BOTTOM - (BOTTOM - TOP) * (power - lowest) / (highest - lowest);

    let height = (BOTTOM + 55.0).max(TOP + 22.0 * curves.len() as f64 + 20.0);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' viewBox='0 0 {WIDTH} {height}' \
         font-family='sans-serif' font-size='13'>\n<rect width='{WIDTH}' height='{height}' fill='white'/>\n"
    );
    svg += &text(LEFT, 28.0, "font-size='15' font-weight='bold'", title);
    for power in lowest as u32..=highest as u32 {
        for multiple in (1..10).take(if power < highest as u32 { 9 } else { 1 }) {
            let level = y(f64::from(power) + f64::from(multiple).log10());
            svg += &path(&[(LEFT, level), (RIGHT, level)], if multiple == 1 { "#cccccc" } else { "#f0f0f0" }, "");
        }
        let unit = (power / 3).min(3);
        let label = format!("{} {}", 10_u64.pow(power - 3 * unit), ["ns", "µs", "ms", "s"][unit as usize]);
        svg += &text(LEFT - 8.0, y(power.into()) + 4.0, "text-anchor='end'", &label);
    }
    for (nine, label) in PERCENTILES.iter().enumerate().take(nines as usize + 1) {
        svg += &path(&[(x(nine as f64), TOP), (x(nine as f64), BOTTOM)], "#cccccc", "");
        svg += &text(x(nine as f64), BOTTOM + 20.0, "text-anchor='middle'", label);
    }
    svg += &text(x(2_f64.log10()), BOTTOM + 20.0, "text-anchor='middle'", "50%");
    svg += &text(LEFT.midpoint(RIGHT), BOTTOM + 43.0, "text-anchor='middle'", "percentile, over all rounds");
    for (index, ((label, _), points)) in curves.iter().zip(&points).enumerate() {
        let (colour, level) = (COLOURS[index % COLOURS.len()], TOP + 8.0 + 22.0 * index as f64);
        let style =
            format!("stroke-width='2' stroke-dasharray='{}'", ["none", "7 4", "2 3"][index / COLOURS.len() % 3]);
        let placed: Vec<_> = points.iter().filter(|at| at.0 <= nines).map(|at| (x(at.0), y(at.1))).collect();
        svg += &path(&placed, colour, &style);
        svg += &path(&[(RIGHT + 16.0, level), (RIGHT + 42.0, level)], colour, &style);
        svg += &text(RIGHT + 48.0, level + 4.0, "", label);
    }
    svg + "</svg>\n"
}

fn path(points: &[(f64, f64)], colour: &str, style: &str) -> String {
    let points: Vec<_> = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    format!("<polyline points='{}' fill='none' stroke='{colour}' {style}/>\n", points.join(" "))
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' {style}>{}</text>\n", words.replace('&', "&amp;").replace('<', "&lt;"))
}
