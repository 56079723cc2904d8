package driver

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"weir.example/weir"
	"weir.example/weir/internal/link"
)

// arguments are those of all calls.
type arguments struct {
	Addresses        []string
	DeadlineMs       float64
	OnFailure, Token string
	TLS              *weir.TLSFiles

	Rule, Key, Plan, Anchor, Tenant, Priority string
	Cost, Limit                               *int64
	MaxWaitMs, Ms                             float64
	Checks                                    []arguments
	Decision, Call                            string

	Name  string
	Fails bool

	Method, Path, Address string
	Headers               map[string]string
}

type application struct {
	client atomic.Pointer[weir.Client]
	// kept and cancels are by the name of a call.
	kept, cancels sync.Map
}

func (app *application) start(ctx context.Context, in line) {
	ctx, cancel := context.WithCancel(ctx)
	app.cancels.Store(in.As, cancel)
	for method, args := range in.Call {
		go func() {
			told, err := app.invoke(ctx, method, args, in.As)
			if err != nil {
				told = object{"error": codeOf(err)}
			}
			write(object{"id": in.ID, "told": told})
		}()
	}
}

func codeOf(err error) string {
	if own, ok := errors.AsType[*weir.Error](err); ok {
		return own.Code
	}
	if errors.Is(err, context.Canceled) {
		return "cancelled"
	}
	return err.Error()
}

func load[T any](from *sync.Map, name string) T {
	value, _ := from.Load(name)
	return value.(T)
}

func (app *application) invoke(ctx context.Context, method string, a arguments, name string) (object, error) {
	client := app.client.Load()
	decided := func(d weir.Decision, err error) (object, error) {
		app.kept.Store(name, d)
		return toldOf(d), err
	}
	switch method {
	case "connect":
		client, err := weir.Connect(ctx, strings.Join(a.Addresses, ","), a.connectOptions()...)
		app.client.Store(client)
		return object{"connected": true}, err
	case "acquire":
		return decided(client.Acquire(ctx, a.Rule, a.Key, a.options()...))
	case "peek":
		return decided(client.Peek(ctx, a.Rule, a.Key, a.options()...))
	case "acquireAll":
		var checks []weir.Check
		for _, each := range a.Checks {
			checks = append(checks, weir.Check{Rule: each.Rule, Key: each.Key, Options: each.options()})
		}
		return decided(client.AcquireAll(ctx, checks, a.options()...))
	case "permit":
		permit, err := client.Permit(ctx, a.Rule, a.Key, a.options()...)
		app.kept.Store(name, permit)
		return toldOf(permit.Decision), err
	case "release":
		load[weir.Permit](&app.kept, a.Decision).Release()
		return object{"released": true}, nil
	case "settle":
		settled, err := client.Settle(ctx, load[weir.Decision](&app.kept, a.Decision), *a.Cost)
		return object{"settled": settled}, err
	case "cancel":
		load[context.CancelFunc](&app.cancels, a.Call)()
		return object{}, nil
	case "reset":
		confirmed, err := client.Reset(ctx, a.Rule, a.Key)
		return object{"confirmed": confirmed}, err
	case "pause":
		confirmed, err := client.Pause(ctx, a.Rule, a.Key, link.Duration(a.Ms))
		return object{"confirmed": confirmed}, err
	case "protect":
		outcome, err := weir.Protect(ctx, client, a.Name, a.dependency, weir.Key(a.Key), weir.Fallback(reasonOf))
		return object{"outcome": outcome}, err
	case "gate":
		answer, err := client.Gate(ctx, weir.GateRequest{Method: a.Method, Path: a.Path, Address: a.Address, Header: a.header})
		return object{"status": answer.Status, "message": answer.Message, "headers": answer.Headers}, err
	case "close":
		return object{"closed": true}, client.Close()
	}
	return nil, fmt.Errorf("no call is named %s", method)
}

func (a arguments) dependency(context.Context) (string, error) {
	if a.Fails {
		return "", errors.New("failed")
	}
	return "succeeded", nil
}

func reasonOf(_ context.Context, err error) (string, error) { return codeOf(err), nil }

func (a arguments) header(name string) []string {
	if value, ok := a.Headers[name]; ok {
		return []string{value}
	}
	return nil
}

func (a arguments) connectOptions() (options []weir.ConnectOption) {
	if a.DeadlineMs > 0 {
		options = append(options, weir.WithDeadline(link.Duration(a.DeadlineMs)))
	}
	if a.OnFailure != "" {
		options = append(options, weir.WithOnFailure(weir.OnFailure(a.OnFailure)))
	}
	if a.Token != "" {
		options = append(options, weir.WithToken(a.Token))
	}
	if a.TLS != nil {
		options = append(options, weir.WithTLSFiles(*a.TLS))
	}
	return options
}

func (a arguments) options() []weir.Option {
	options := []weir.Option{}
	add := func(given bool, option weir.Option) {
		if given {
			options = append(options, option)
		}
	}
	add(a.Plan != "", weir.Plan(a.Plan))
	add(a.Anchor != "", weir.Anchor(a.Anchor))
	add(a.Tenant != "", weir.Tenant(a.Tenant))
	add(a.Priority != "", weir.Priority(a.Priority))
	add(a.MaxWaitMs > 0, weir.MaxWait(link.Duration(a.MaxWaitMs)))
	if a.Cost != nil {
		options = append(options, weir.Cost(*a.Cost))
	}
	if a.Limit != nil {
		options = append(options, weir.Limit(*a.Limit))
	}
	return options
}

func toldOf(d weir.Decision) object {
	told := object{
		"allowed": d.Allowed, "degraded": d.Degraded, "reason": d.Reason, "rule": d.Rule, "key": d.Key, "cost": d.Cost,
		"limit": d.Limit, "used": d.Used, "remaining": d.Remaining, "resetMs": link.Ms(d.ResetAfter), "chargedAt": d.ChargedAt,
	}
	if d.RetryAfter != weir.Never {
		told["retryAfterMs"] = link.Ms(d.RetryAfter)
	}
	if len(d.Crossed) > 0 {
		told["crossed"] = d.Crossed
	}
	if len(d.Checks) > 0 {
		var checks []object
		for _, each := range d.Checks {
			checks = append(checks, toldOf(each))
		}
		told["checks"] = checks
	}
	return told
}
