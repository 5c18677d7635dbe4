//! The ratios as a bar chart.

pub struct Bar {
    pub row: &'static str,
    pub peer: &'static str,
    pub ratio: f64,
}

const LEFT: f64 = 290.0;
const UNIT: f64 = 70.0;

pub fn svg(bars: &[Bar]) -> String {
    let (height, level) = (60 + 26 * bars.len(), LEFT + UNIT);
    let mut lines = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="860" height="{height}" font-family="sans-serif" font-size="13">"#),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        r#"<text x="10" y="22" font-weight="bold">onceledger's rate over the named peer's. The dashed line is level.</text>"#.to_owned(),
    ];
    for (Bar { row, peer, ratio }, y) in bars.iter().zip((42..).step_by(26)) {
        let (width, text) = (ratio * UNIT, y + 14);
        let label = LEFT + ratio.max(1.0) * UNIT + 8.0;
        lines
            .push(format!(r#"<text x="{}" y="{text}" text-anchor="end">{row}</text>"#, LEFT - 8.0));
        lines.push(format!(
            r#"<rect x="{LEFT}" y="{y}" width="{width:.0}" height="18" fill="steelblue"/>"#
        ));
        lines.push(format!(r#"<text x="{label:.0}" y="{text}">{ratio:.2} × {peer}</text>"#));
    }
    lines.push(format!(
        r#"<path d="M{level} 36V{}" stroke="black" stroke-dasharray="3"/></svg>"#,
        height - 14
    ));
    lines.join("\n") + "\n"
}
