from tests.support import run_python


def test_httpx_is_imported_on_the_thread_of_a_host_that_uses_openai():
    done = run_python("""
        import sys, threading

        class Watch:
            def find_spec(self, name, *_):
                if name == "httpx":
                    print(threading.current_thread().name)

        import openai
        from ace import Learner

        sys.meta_path.insert(0, Watch())
        Learner().prompt()
        print(hasattr(sys.modules["httpx"], "URL"))
    """)
    assert done.stdout.split() == ["MainThread", "True"], done.stderr
