package admin

import (
	"slices"
	"strconv"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
)

// Bars are SVG, with lengths in attributes, because the content policy allows
// no inline style.

// A meter is a usage bar.
type meter struct {
	Used, Amount int64
	// Percent is rounded down, so that 100 means used up.
	Percent int64
	Width   string
	Tone    tone
}

func newMeter(used, amount int64) meter {
	share := 1.0
	if amount > 0 {
		share = float64(used) / float64(amount)
	}
	m := meter{Used: used, Amount: amount, Percent: int64(share*100 + 1e-11), Width: percent(min(share, 1)), Tone: toneGood}
	if used >= amount {
		m.Tone = toneBad
	} else if m.Percent >= 80 {
		m.Tone = toneWarn
	}
	return m
}

func percent(share float64) string { return strconv.FormatFloat(share*100, 'f', 2, 64) + "%" }

const (
	chartPeriods = 12
	// chartBase is the y of the axis, and chartRange the tallest bar, in pixels.
	chartBase, chartRange = 140, 118
)

// A chart is one quota's periods, oldest first. Its widths are percentages, so
// that it fits any screen without scaling its text.
type chart struct {
	Limit   string
	Period  limiter.Period
	Columns []column
}

type column struct {
	gormstore.Usage
	Label, Short string
	Running      bool
	Tone         tone

	Left, Right, Middle, BarLeft, BarWidth string
	Top, Height, LimitY                    int
}

// newChart takes the latest period first.
func newChart(l *limitStanding, periods []gormstore.Usage, now time.Time) chart {
	if running := &periods[0]; running.End.After(now) { // the record trails the counter, and a grant
		running.Used, running.Amount = max(running.Used, l.Status.Used), l.Limit.Amount
	}
	zone, err := time.LoadLocation(l.Limit.Timezone)
	if err != nil {
		zone = time.UTC
	}
	tallest := int64(1)
	for _, u := range periods {
		tallest = max(tallest, u.Used, u.Amount)
	}
	pixels := func(n int64) int { return int(float64(n) / float64(tallest) * chartRange) }

	slices.Reverse(periods)
	c, slot := chart{Limit: l.Limit.Name, Period: l.Limit.Period}, 1/float64(max(len(periods), 6))
	for i, u := range periods {
		left, height := float64(i)*slot, max(pixels(u.Used), int(min(u.Used, 1)))
		c.Columns = append(c.Columns, column{
			Usage: u, Label: periodLabel(u.Period, u.Start.In(zone)), Short: compact(u.Used),
			Running: u.End.After(now), Tone: newMeter(u.Used, u.Amount).Tone,
			Left: percent(left), Right: percent(left + slot), Middle: percent(left + slot/2),
			BarLeft: percent(left + slot*0.18), BarWidth: percent(slot * 0.64),
			Top: chartBase - height, Height: height, LimitY: chartBase - pixels(u.Amount),
		})
	}
	return c
}

func periodLabel(period limiter.Period, start time.Time) string {
	switch {
	case period == limiter.Year:
		return start.Format("2006")
	case period == limiter.Month && start.Day() == 1:
		return start.Format("Jan")
	}
	return start.Format("2 Jan")
}
