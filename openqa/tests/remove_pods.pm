# All pods are removed at once, and the node is then as it was before them.
use Mojo::Base 'FastIOV::Test', -signatures;

sub run ($self, @) {
    my $began = time;
    $self->output_of('labtool remove');
    $self->keep(figures => {%{$self->kept('figures')}, removal_s => time - $began});

    # A shim exits a moment after containerd is done with it.
    my ($want, $deadline) = ($self->kept('census'), time + 300);
    my $got = $self->output_of('bash /run/lab/census.sh');
    $got = $self->output_of('sleep 2; bash /run/lab/census.sh') while $got ne $want && time < $deadline;
    $self->expect_equal('what the node holds', $got, $want);
    return;
}

1;
