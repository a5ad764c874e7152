//! The README's bar chart, as SVG.

const WIDTH: usize = 720;
const LINE: usize = 28;
const LABELS: usize = 290;
const LONGEST_BAR: f64 = 370.0;

/// One bar for each rate, in thousands. Stride's stand out.
pub fn bars(title: &str, rates: &[(&str, f64)]) -> String {
    let (most, height) = (rates.iter().map(|(_, rate)| *rate).fold(0.0, f64::max), (rates.len() + 2) * LINE);
    let bar = |(at, (name, rate)): (usize, &(&str, f64))| {
        let (top, length) = (at * LINE + 44, (LONGEST_BAR * rate / most).ceil() as usize);
        let (colour, weight) = if name.starts_with("Stride") { ("#1f6feb", "bold") } else { ("#afb8c1", "normal") };
        format!(
            "<g transform='translate({LABELS} {top})' font-weight='{weight}'>\
             <text x='-10' y='15' text-anchor='end'>{name}</text><rect width='{length}' height='20' fill='{colour}'/>\
             <text x='{}' y='15'>{:.0}</text></g>\n",
            length + 6,
            rate / 1e3
        )
    };
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' font-family='sans-serif' \
         font-size='13' fill='#1f2328'>\n<rect width='100%' height='100%' fill='#fff'/>\n\
         <text x='16' y='26' font-size='15' font-weight='bold'>{title}</text>\n{}</svg>\n",
        rates.iter().enumerate().map(bar).collect::<String>()
    )
}
