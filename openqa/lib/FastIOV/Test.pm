# What every test module shares: commands on the node, and what one module leaves for the next.
package FastIOV::Test;
use Mojo::Base 'basetest', -signatures;
use Carp 'croak';
use FastIOV::Machine 'pod_count';
use Mojo::File 'path';
use Mojo::JSON qw(decode_json encode_json);
use testapi;

# This bounds every wait, and lets the node's own timeouts come first. It is no measure of speed.
sub patience ($self) { return 700 + 10 * pod_count() }

sub test_flags ($self) { return {fatal => 1} }

sub output_of ($self, $script) { return script_output($script, timeout => $self->patience) =~ s/\r//grx }

sub json_of ($self, $script) { return decode_json($self->output_of($script)) }

sub expect_equal ($self, $what, $got, $want) {
    croak "$what: got '$got', want '$want'" if $got ne $want;
    return;
}

# openQA shows the files of ulogs/ with the job.
sub keep ($self, $name, $value) { return path('ulogs')->make_path->child("$name.json")->spew(encode_json($value)) }

sub kept ($self, $name) { return decode_json(path('ulogs', "$name.json")->slurp) }

sub post_fail_hook ($self) {
    return if !testapi::is_serial_terminal();
    # The terminal drops what is typed while it handles the interrupt.
    type_string(q{}, terminate_with => 'ETX');
    my $report = "The node's console does not answer.\n";
    if (wait_serial(qr/\#[ ]\z/x)) {
        type_string("\n");
        $report = script_output(<<~'END', timeout => 120, proceed_on_failure => 1);
            set +e
            fastiovctl status
            fastiovctl timeline
            crictl ps --all
            grep -r '' /run/labtool
            journalctl --priority warning --lines 30 --no-pager
            journalctl --unit containerd --grep 'WARN|ERROR|level=(warn|error)' --lines 30 --no-pager
            END
    }
    path('ulogs')->make_path->child('failure.txt')->spew($report);
    record_info('node', $report);
    return;
}

1;
