package doctor

import (
	"context"
	"fmt"
	"time"
)

const (
	// noticeableSkew puts the events of two nodes out of order.
	noticeableSkew = 5 * time.Second
	// fatalSkew is how far certificates are backdated: past it, one end refuses a new one.
	fatalSkew = time.Hour

	notYetValid = "certificate-not-yet-valid"
	setTheClock = "run NTP on both hosts (chrony or systemd-timesyncd), and check it with timedatectl"
)

func (p *patient) checkClock(context.Context) Finding {
	if controller, _ := p.controller(); controller != nil {
		return judgeSkew(controller.asked, controller.answered, controller.time)
	}
	switch credentials, finding := p.credentials(); {
	case finding.Cause == notYetValid:
		return failure("clock-skew", "this host's clock is behind that of the certificate's issuer", setTheClock)
	case credentials != nil:
		return skipped("it is within the certificate's validity, but " + noController)
	}
	return skipped(noController)
}

// judgeSkew counts only the skew that is certain: the controller read its clock
// at some moment between the question and the answer.
func judgeSkew(asked, answered, theirs time.Time) Finding {
	skew, direction := asked.Sub(theirs), "ahead of"
	if behind := theirs.Sub(answered); behind > skew {
		skew, direction = behind, "behind"
	}
	summary := fmt.Sprintf("this host's clock is %v %s the controller's", skew.Round(time.Second), direction)
	switch {
	case skew >= fatalSkew:
		return failure("clock-skew", summary+", so new certificates are refused", setTheClock)
	case skew >= noticeableSkew:
		return warning("clock-skew", summary+", so the times of events mislead", setTheClock)
	}
	return okf("within %v of the controller's", (max(skew, 0)+answered.Sub(asked)).Truncate(time.Millisecond)+time.Millisecond)
}
