// Bridge is a conduit that stands in for Slack. It posts each line of its input to a thread as
// the user's message, and prints the answer that another conduit gives.
//
//	go run ./examples/bridge 1712345678.000100
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"threadd"
	v1 "threadd/v1"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Print("usage: bridge THREAD_TS")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, timestamp string) error {
	db, err := threadd.Connect(ctx, threadd.Config{})
	if err != nil {
		return err
	}
	defer db.Close()
	chat, err := db.GetBy(ctx, &v1.GetByRequest{Key: "slack.thread_ts", Value: timestamp, Create: true})
	if err != nil {
		return err
	}
	watch, err := chat.Watch(ctx, nil)
	if err != nil {
		return err
	}
	defer watch.Close()

	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		seq, err := post(ctx, chat, lines.Text())
		if err != nil {
			return err
		}
		answer, err := answerAfter(seq, watch)
		if err != nil {
			return err
		}
		fmt.Println(threadd.TextOf(answer))
	}
	return lines.Err()
}

// post waits until no reply is being written, and returns the place of the message.
func post(ctx context.Context, chat *threadd.Thread, text string) (uint64, error) {
	lease, err := chat.Lock(ctx, threadd.LockOptions{Holder: "bridge", Wait: threadd.Forever})
	if err != nil {
		return 0, err
	}
	defer lease.Release()
	turn := threadd.Text("user", text)
	turn.Author = "bridge"
	appended, err := chat.Append(ctx, turn)
	return appended.GetTurnCount(), err
}

func answerAfter(seq uint64, watch *threadd.Watch) (*v1.Turn, error) {
	for event, err := range watch.Events() {
		if err != nil {
			return nil, err
		}
		for _, turn := range event.GetAppended().GetTurns() {
			if turn.Seq > seq && turn.Role == "assistant" {
				return turn, nil
			}
		}
	}
	return nil, errors.New("the thread was deleted")
}
