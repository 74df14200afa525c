;;; compactd-test.el --- Stock jsonrpc.el drives compactd  -*- lexical-binding: t; -*-

;;; Commentary:

;; COMPACTD=/path/to/compactd emacs -Q --batch -l compactd-test.el -f ert-run-tests-batch-and-exit

;;; Code:

(require 'ert)
(require 'jsonrpc)

(defvar compactd-test-summary
  (with-temp-buffer
    (insert-file-contents (expand-file-name "../scenario.json" (file-name-directory (macroexp-file-name))))
    (plist-get (json-parse-buffer :object-type 'plist) :summary)))

(defvar compactd-test-notifications nil
  "What the server has sent, newest first, each as (METHOD . PARAMS).")

(defun compactd-test-run (summarize body)
  "Call BODY with a connection that has the session \"s\" open.
SUMMARIZE gets the connection and the params of each summariser request."
  (let* ((folder (make-temp-file "compactd" t))
         (config (expand-file-name "config.json5" folder))
         (command (list (or (getenv "COMPACTD") "compactd") "serve"
                        "--db" (expand-file-name "store.db" folder) "--config" config))
         (connection
          (make-instance
           'jsonrpc-process-connection
           :name "compactd"
           :request-dispatcher (lambda (connection method params)
                                 (should (eq method 'summarizer.complete))
                                 (funcall summarize connection params))
           :notification-dispatcher (lambda (_connection method params)
                                      (push (cons method params) compactd-test-notifications))
           :process (lambda ()
                      (write-region "{}" nil config nil 'quiet)
                      (make-process :name "compactd" :command command :connection-type 'pipe
                                    :coding 'utf-8-emacs-unix :noquery t
                                    :stderr (get-buffer-create "*compactd stderr*"))))))
    (setq compactd-test-notifications nil)
    (unwind-protect
        (let ((hello (jsonrpc-request connection :initialize '(:capabilities (:summarizer t)))))
          (should (= (plist-get hello :protocolVersion) 1))
          (jsonrpc-request connection :session.open
                           '(:sessionId "s" :format "openai-chat" :model "scripted/agent" :contextWindow 8000))
          (funcall body connection)
          (jsonrpc-request connection :shutdown nil)
          (jsonrpc-notify connection :exit nil)
          (compactd-test-wait (lambda () (not (jsonrpc-running-p connection)))))
      (jsonrpc-shutdown connection)
      (delete-directory folder t))))

(defun compactd-test-wait (condition)
  "Read from the server until CONDITION holds."
  (with-timeout (10 (ert-fail "It did not happen"))
    (while (not (funcall condition))
      (accept-process-output nil 0.01))))

(defun compactd-test-fill (connection)
  "Give the session on CONNECTION a history that is worth compacting."
  (dotimes (turn 10)
    (jsonrpc-request
     connection :session.append
     `(:sessionId "s"
       :messages [(:role "user" :content ,(format "Question %d" turn))
                  (:role "assistant" :content ,(apply #'concat (make-list 60 "A long answer. ")))]))))

(ert-deftest compactd-a-whole-turn ()
  (compactd-test-run
   #'ignore
   (lambda (connection)
     (let ((question '(:role "user" :content "Où est le 🧹 ?"))
           (call '(:role "assistant" :content nil
                   :tool_calls [(:id "c1" :type "function" :function (:name "find" :arguments "{}"))]))
           (result '(:role "tool" :tool_call_id "c1" :content "In the cupboard")))
       (jsonrpc-request connection :session.append `(:sessionId "s" :messages [,question]))
       (let* ((first (jsonrpc-request connection :context.assemble '(:sessionId "s")))
              (cursor (plist-get first :cursor)))
         (should (equal (plist-get first :messages) (vector question)))
         (jsonrpc-request connection :session.append
                          `(:sessionId "s" :messages [,call ,result] :cursor ,cursor :usage (:prompt_tokens 20)))
         (let ((delta (jsonrpc-request connection :context.assemble `(:sessionId "s" :since ,cursor))))
           (should (= (plist-get delta :keep) 1))
           (should (equal (plist-get delta :messages) (vector call result)))))))))

(ert-deftest compactd-an-error-has-its-kind ()
  (compactd-test-run
   #'ignore
   (lambda (connection)
     (let ((refusal (should-error (jsonrpc-request connection :status '(:sessionId "other")) :type 'jsonrpc-error)))
       (should (equal (plist-get (alist-get 'jsonrpc-error-data (cddr refusal)) :kind) "sessionNotFound"))))))

(ert-deftest compactd-emacs-writes-the-summary ()
  (compactd-test-run
   (lambda (connection params)
     (should (string-match-p "Question 0" (plist-get params :prompt)))
     (jsonrpc-notify connection :$/progress `(:token ,(plist-get params :progressToken)))
     `(:text ,compactd-test-summary))
   (lambda (connection)
     (compactd-test-fill connection)
     (let ((receipt (jsonrpc-request connection :compact '(:sessionId "s" :keepRecentTokens 0))))
       (should (equal (plist-get receipt :summarySource) "model"))
       (should (string-match-p "early parts of the log" (plist-get receipt :summary)))
       (should (assq 'session.event compactd-test-notifications))))))

(ert-deftest compactd-a-cancel-leaves-the-history ()
  (compactd-test-run
   ;; Leaving the dispatcher this way sends no answer, like a model that is still writing.
   (lambda (_connection _params) (throw 'asked nil))
   (lambda (connection)
     (compactd-test-fill connection)
     (let* (refusal
            (id (car (jsonrpc--async-request-1 connection :compact '(:sessionId "s" :keepRecentTokens 0)
                                               :error-fn (lambda (error) (setq refusal error))))))
       (catch 'asked (compactd-test-wait #'ignore))
       (jsonrpc-notify connection :$/cancelRequest `(:id ,id))
       (compactd-test-wait (lambda () (and refusal (assq '$/cancelRequest compactd-test-notifications))))
       (should (= (plist-get refusal :code) -32800))
       (should (= (plist-get (jsonrpc-request connection :status '(:sessionId "s")) :compactions) 0))))))

(provide 'compactd-test)
;;; compactd-test.el ends here
